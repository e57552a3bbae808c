"""An order saga with payment, a timeout and compensation."""

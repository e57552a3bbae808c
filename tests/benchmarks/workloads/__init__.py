"""One module for each workload. Import libraries only inside a trial, through `rigs.load`."""

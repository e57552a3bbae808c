from ferrite.cli import main

main(prog_name="ferrite")

from tokend.cli import main

main(prog_name="tokend")

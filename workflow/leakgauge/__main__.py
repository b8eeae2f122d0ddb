from leakgauge.commands.cli import main

main()

from profsync.cli import main

main()

from octseg.app import main

main()

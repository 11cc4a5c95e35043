from kdecore._cli import main

main()

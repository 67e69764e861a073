from ledger.hook.main import main

main()

from ledger.agents.hook.main import main

main()

from condor_ledger.cli import main

main()

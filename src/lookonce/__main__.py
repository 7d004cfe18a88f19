from lookonce.cli.main import main

raise SystemExit(main())

from trainmake.cli.main import main

raise SystemExit(main())

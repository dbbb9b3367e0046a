from llm_health.cli.main import main

main()

from claude_cron.cli import main

main()

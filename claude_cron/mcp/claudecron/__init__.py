"""Translation between claudecron's task JSON and job files. Only the job files are stored."""

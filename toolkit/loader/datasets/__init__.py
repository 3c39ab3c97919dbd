"""The built-in datasets. Each says what its samples are; `loader.dataset` turns them into clips."""

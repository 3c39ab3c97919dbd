"""Reading, inheriting, overriding and validating configs."""

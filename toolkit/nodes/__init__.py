"""`--nodes`: machines that find each other, agree on the job, and each run Paddle's launcher."""

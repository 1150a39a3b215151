"""Teaching and checking a job's classes with a person: the questions, and the server of the review page."""

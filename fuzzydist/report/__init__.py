"""What people are shown: accuracy, the reasons for a score, figures and the review page."""

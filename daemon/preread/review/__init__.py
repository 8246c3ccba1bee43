"""A reader's answer to a result: the questions, the amendment, and the case for the site's data set."""

"""What `status`, `explain`, `doctor` and `fetch` find out, apart from how it is printed."""

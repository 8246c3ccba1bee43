"""The record of everything received, done and sent. Only the gateway opens it."""

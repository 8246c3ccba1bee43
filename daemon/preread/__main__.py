from preread.cli import app

app(prog_name="preread")

from hushwave_server.cli import main

main(prog_name="hushwave-server")

"""`hushwave-server demo`: simulated meters that embed the client, and report to a real server.

`simulators` makes readings, `scenes` sends them and sets the estimates beside the truth, `hosting`
runs the server, and `tour` takes them in order. May import the rest of the server and, alone in
the server, `hushwave_client`. Only the server's command line imports the demo.
"""

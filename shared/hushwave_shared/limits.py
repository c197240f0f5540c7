"""Every limit of the service, each with its reason."""

# Below the least α no fleet is large enough for an estimate; above the most, a report all but
# reveals its reading.
MIN_ALPHA = 0.05
MAX_ALPHA = 10.0

# Stream names stand in URLs and file names; device names hold any serial number or digest.
MAX_STREAM_NAME_LENGTH = 64
MAX_DEVICE_NAME_LENGTH = 128
MAX_UNIT_LENGTH = 32

# Keeps the square of a kernel's parameter, and sums of such squares, well inside a float.
MAX_MAGNITUDE = 1e50

# Room for Unix time in milliseconds, and exact as a JSON number.
MAX_INDEX = 4 * 10**12

# A slot lasts at most a year: slower readings are too few for a spectrum.
MAX_INTERVAL_SECONDS = 366 * 86400

# The cost of a fold and of an estimate grows with the longest lag. This covers two weeks of
# 5-minute slots.
MAX_LAG = 4096

# An epoch needs a few slots to have an autocorrelation. A device holds its open epoch in memory,
# and a report names a slot of it in 16 bits.
MIN_EPOCH_SLOTS = 4
MAX_EPOCH_SLOTS = 2**16

# Four frequencies for each lag of the longest spectrum.
MAX_POINTS = 16385

# The steps of one series: eleven years of hours, which are about 15 MB of JSON.
MAX_SERIES_STEPS = 100_000

# A body is held whole while it is checked. The limit holds after gzip too.
MAX_BODY_BYTES = 32 * 2**20
MAX_BATCH_REPORTS = 2_000_000

# A stretch is one device's share of a tile: 256 slots from a multiple of 256. Scattered reports
# cost a stretch each, so this bounds the tiles that one batch touches.
STRETCH_SLOTS = 256
MAX_BATCH_STRETCHES = 250_000

# Reports acknowledged but not yet folded, in a stream. Past it, ingest answers 429.
MAX_BACKLOG_REPORTS = 12_000_000

# Each scan holds a database connection and about 100 MB. Past it, a scan answers 429.
MAX_CONCURRENT_SCANS = 4

# Each question holds a database connection. Others wait their turn, and one stream leaves some.
MAX_CONCURRENT_QUESTIONS = 8
MAX_CONCURRENT_QUESTIONS_OF_A_STREAM = 6
# Enough for a dashboard with a panel for each feeder. Past it, a question answers 429 at once.
MAX_WAITING_QUESTIONS = 64

# A request line and its headers. Hushwave's own clients send a few hundred bytes.
MAX_HEAD_BYTES = 64 * 2**10
# Parsed, a short header takes twenty times its bytes, and a short request a hundred times.
MAX_HEADERS = 128
MAX_PIPELINED_REQUESTS = 16

# A JSON batch is parsed in pieces. This is a million reports with room to spare.
MAX_JSON_VALUES = 5_000_000
# Any other JSON body is parsed whole, at about 100 bytes a value.
MAX_OTHER_JSON_VALUES = 500_000

# All the bodies that one server process holds at once. Past it, a large request answers 429.
MAX_BODY_BYTES_IN_FLIGHT = 128 * 2**20

# How long a large body may take to arrive, since it holds memory meanwhile.
MAX_UPLOAD_SECONDS = 300

# An export holds about 15 MB until its client has read it all. Past it, an export answers 429.
MAX_CONCURRENT_EXPORTS = 6

# A transfer that has stalled for longer is cut off, if another needs its room. An upload can be
# sent again at little cost; an export starts from the beginning, so it is given longer.
MAX_UPLOAD_STALL_SECONDS = 2
MAX_EXPORT_STALL_SECONDS = 30

# Each may buffer a head or a small body. Past it, the idlest are closed to make room.
MAX_CONNECTIONS = 2048

# What a device's own token may report on a timed stream. It bounds how far one dishonest device
# can move a fleet's answers. The lead allows for a clock that runs fast. The history, counted back
# from the token's issue, is the shorter of the two: enough for a supplier's export of two years.
MAX_DEVICE_LEAD_SECONDS = 3600
MAX_DEVICE_HISTORY_DAYS = 800
MAX_DEVICE_HISTORY_SLOTS = 80_000

# Tokens issued or listed by one request. A million meters take ten.
MAX_BULK_TOKENS = 100_000

# A token's label must fit one line of a listing.
MAX_LABEL_LENGTH = 200

# A device's labels: room for a supplier's register, while a listing stays small.
MAX_LABELS = 64
MAX_LABEL_NAME_LENGTH = 64
MAX_LABEL_VALUE_LENGTH = 128
MAX_LISTED_VALUES = 10_000

# Labels set by one request. They are one transaction, for which ingest waits on SQLite.
MAX_BULK_LABELS = 100_000

# Without the export grant, no answer about a fleet rests on fewer devices.
MIN_SELECTED_DEVICES = 10

# A reporter's state packs a device's number and a 42-bit index into one 63-bit integer.
MAX_STATE_DEVICES = 2**21
# The memory of a reporter's open epochs: a week of half hours for 1.5 million devices.
MAX_HELD_BYTES = 2**31

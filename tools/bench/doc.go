// Bench times filterstore beside its peers and prints one table.
//
//	go run -C tools/bench . -tsv /tmp/table.tsv           # the default table
//	go run -C tools/bench . -list                         # the names of its rows
//	go run -C tools/bench . -sizes 1M -run 'bloom/1M/has' # some of them
//	go run -C tools/bench . -sizes 5G -run ^bloom -dir DIR # keeps its stores in DIR
//	go run -C tools/bench . chart /tmp/table.tsv          # the headline rows, as SVG
//
// A row has our figure, then each peer's from the same run with the ratio of
// theirs to ours, so that above 1x we are ahead. Targets are in brackets. A
// wrong answer fails the run, and a missed target does not.
//
// # Method
//
// The base case is a Bloom filter at 1% that is full of 11-byte keys. Other rows
// change one thing. Rows of other keys stop at 1M keys, Exact at 50M, and
// Counting and Static at 100M. The process uses two cores, unless a row's name says one.
//
// All sides get the same keys, made beforehand, and hash them inside the timing.
// Half the lookups hit, in random order. A round has a million of them, or four
// million above 1M keys, and follows a pass that warms the filter. Every side
// stores its answers in one slice, which is checked afterwards; "fp" is the
// false-positive rate found there. A figure is the median of five rounds or
// more, or of as many as start within two seconds.
//
// Our adds end with Sync and Merge, and our loads with Commit, inside the timing.
// Two goroutines feed a loader. The peers work in memory and on one core, as
// they are built to; the Bloom and cuckoo peers' memory is touched beforehand.
//
// # Peers
//
// Each is sized for the same rate. parquet-go is left out where that takes over
// 2 GB. The cuckoo filter gets there only by staying under a third full, which
// makes it larger, and its inserts easier, than at its usual load.
//
// Above 4M keys, bits-and-blooms is timed adding 4M to a filter of the full
// size. For its lookups, the keys that will be asked for are added, and random
// bits bring the filter to the density that the others would have given it.
//
// xorfilter's binary fuse has fingerprints of 8, 16 or 32 bits, and gets the
// shortest that keep the rate. It takes the keys' xxHash values.
//
// Boost.Bloom runs in a C++ program, boost/bloom.cpp, that g++ compiles for this
// processor. It needs the headers of Boost 1.90 or later, such as conda-forge's
// libboost-headers, where g++ finds them or in $BOOST_ROOT/include. Without
// them its rows are skipped.
//
// sqlite3 imports into a table with no index and no journal. The commands' input
// is in the page cache and their output is dropped; ours is checked in a run of
// its own. Dedup is held against a plain create and check together, as it does
// both. The rows "server" and "redis" run those packages' Go benchmarks.
//
// # Cold and huge rows
//
// Cold rows evict the store's own files from the page cache, which needs Linux
// and a directory on a real disk.
//
// From 1G keys on there is no peer in memory. A child process loads the store
// with a budget of 512 MiB, unless -dir has it already. So many keys cannot be
// stored, so this timing alone includes making them; the row says what that
// costs. Peak disk is the fall in the file system's free space, so other
// programs' writes count too.
//
// The row "tight" is for a run of its own on a store that -dir has already, under
// a limit such as systemd-run --scope -p MemoryMax=1200M, of which the probes
// take 200 MB.
//
// The row "stream-addbatch" adds a 25th of the capacity to a filter of the full size that is a
// 100th full, while another goroutine makes 100 lookups after each millisecond
// of sleep. Its peer sets bits through a shared mapping for three seconds, and
// then flushes them.
//
// # Whole streams
//
// The rows "stream" fill an empty filter of any size by batches of adds from one
// goroutine, with the default budget. The rows of one way to add share one
// stream. A child process makes the keys inside the timing, and ends without a
// Sync or Close, which leaves the store as a kill does. A second child opens the
// store and looks one key up, and a third merges it. Time, bytes written and peak
// disk cover all three.
//
// Beside the stream of AddBatch, another goroutine looks up 1,000 keys after
// each 10 ms of sleep. The figure is the median in the stream's second half, and
// the filter at rest is asked at the same pace.
//
// Pebble gets the same keys with empty values, the same memory, a log that is not
// synced, and Bloom filters in its tables. It stops at 50M keys, or at 5M if it
// looks each one up first, and its figures grow worse with more.
//
// # Beside a writer
//
// In the rows "guest" this process is the store's writer. During the command's
// load it adds 100 keys after each millisecond of sleep.
//
// # Many filters
//
// The rows "many" take their size from -filters. In "follow" and "restart" one
// process has the store open twice, as the writer and as a reader.
package main

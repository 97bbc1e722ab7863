package resp

import (
	"sync/atomic"
	"time"
)

// Stats counts what a server has done since it began to listen.
type Stats struct {
	// Clients is the number of connections that are open now.
	Clients int64
	// Connections counts those that were accepted.
	Connections int64
	// Rejected counts those that were past [Options.MaxConnections].
	Rejected int64
	// Evicted counts those that were closed because they did not read and memory ran out.
	Evicted int64
	// RequestMemory is how much of [Options.RequestMemory] is in use now.
	RequestMemory int64
	// BytesIn and BytesOut count the bytes of commands and of replies.
	BytesIn, BytesOut int64
	// Present and Absent count the answers of lookups, an item at a time.
	Present, Absent int64
	// Errors counts error replies.
	Errors int64
	// Commands has the commands that have run, by their names in lower case.
	Commands map[string]CommandStats
}

// CommandStats counts the uses of one command.
type CommandStats struct {
	Calls int64
	// Failed counts the calls that ran and gave an error.
	Failed int64
	// Time is how long all calls took, without the time on the network.
	Time time.Duration
}

type counters struct {
	clients, connections, rejected atomic.Int64
	bytesIn, bytesOut              atomic.Int64
	present, absent                atomic.Int64
	errors                         atomic.Int64
	commands                       []commandCounters // by command.index
}

type commandCounters struct{ calls, failed, nanoseconds atomic.Int64 }

// Stats returns the server's counts. It does not use the store.
func (s *Server) Stats() Stats {
	n := &s.counters
	stats := Stats{
		Clients: n.clients.Load(), Connections: n.connections.Load(), Rejected: n.rejected.Load(),
		Evicted: s.memory.evicted.Load(), RequestMemory: s.memory.inUse(),
		BytesIn: n.bytesIn.Load(), BytesOut: n.bytesOut.Load(),
		Present: n.present.Load(), Absent: n.absent.Load(), Errors: n.errors.Load(),
		Commands: map[string]CommandStats{},
	}
	for name, cmd := range commands {
		of := &n.commands[cmd.index]
		if calls := of.calls.Load(); calls > 0 {
			stats.Commands[name] = CommandStats{calls, of.failed.Load(), time.Duration(of.nanoseconds.Load())}
		}
	}
	return stats
}

// A tally counts successive calls of one command, so that a pipeline reads the
// clock and touches the shared counters once, and not for each call.
type tally struct {
	command *command // nil between tallies
	calls   int64
	began   time.Duration // since the server started
}

// retally finishes the run, adds the tally to the server's counters, and starts one for next, which may be nil.
func (c *conn) retally(next *command) {
	c.finishRun()
	if c.tally.command == nil && next == nil {
		return
	}
	now := time.Since(c.started)
	if t := &c.tally; t.command != nil {
		of := &c.counters.commands[t.command.index]
		of.calls.Add(t.calls)
		of.nanoseconds.Add(int64(now - t.began))
	}
	c.tally = tally{command: next, began: now}
}

func (n *counters) countAnswers(found []bool) {
	var present int64
	for _, flag := range found {
		var one int64 // so that the compiler needs no branch
		if flag {
			one = 1
		}
		present += one
	}
	n.present.Add(present)
	n.absent.Add(int64(len(found)) - present)
}

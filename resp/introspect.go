package resp

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file has the commands with which clients and monitoring tools ask what kind of server this is.

// command is COMMAND [COUNT | LIST | INFO name... | DOCS name...].
func (c *conn) command(args [][]byte) error {
	names := slices.Sorted(maps.Keys(commands))
	switch {
	case len(args) == 0 || len(args) == 1 && is(args[0], "info"):
		c.out.array(len(names))
		for _, name := range names {
			c.describe(commands[name])
		}
	case is(args[0], "info") && len(args) <= ownWords:
		c.out.array(len(args) - 1)
		for _, name := range args[1:] {
			c.describe(commands[strings.ToLower(shown(name))])
		}
	case is(args[0], "count") && len(args) == 1:
		c.out.integer(int64(len(names)))
	case is(args[0], "list") && len(args) == 1:
		c.out.array(len(names))
		c.out.bulks(names...)
	default: // with DOCS refused, redis-cli uses its own help
		return errSubcommand(args[0], "Try COMMAND COUNT, LIST or INFO.")
	}
	return nil
}

// describe writes an entry of COMMAND INFO, or null for no command.
func (c *conn) describe(cmd *command) {
	out := &c.out
	if cmd == nil {
		out.null()
		return
	}
	out.array(10)
	out.bulks(cmd.name)
	if arity := int64(cmd.least + 1); cmd.least == cmd.most {
		out.integer(arity)
	} else {
		out.integer(-arity)
	}
	switch {
	case cmd.traits&writes != 0:
		out.array(1)
		out.status("write")
	case cmd.reach >= firstName:
		out.array(1)
		out.status("readonly")
	default:
		out.array(0)
	}
	// The places of the first and the last key, and the step between keys.
	places := map[reach][3]int64{firstName: {1, 1, 1}, everyName: {1, -1, 1}}[cmd.reach]
	if cmd.reach == everyName && cmd.most != many {
		places[1] = int64(cmd.most)
	}
	for _, place := range places {
		out.integer(place)
	}
	for range 4 { // access categories, tips, key specifications and subcommands
		out.array(0)
	}
}

// config is CONFIG GET pattern..., with the settings of Redis's that have a meaning here.
func (c *conn) config(args [][]byte) error {
	if !is(args[0], "get") || len(args) < 2 {
		return errSubcommand(args[0], "Try CONFIG GET. Settings are changed with the flags of 'filterstore serve'.")
	}
	settings := [][2]string{
		{"appendfsync", "everysec"},
		{"appendonly", "yes"},
		{"cluster-enabled", "no"},
		{"databases", "1"},
		{"maxclients", strconv.Itoa(c.options.MaxConnections)},
		{"maxmemory", "0"},
		{"maxmemory-policy", "noeviction"},
		{"proto-max-bulk-len", strconv.Itoa(c.options.MaxRequest)},
		{"save", ""},
		{"timeout", strconv.FormatInt(int64(c.options.IdleTimeout/time.Second), 10)},
	}
	settings = slices.DeleteFunc(settings, func(setting [2]string) bool {
		return !slices.ContainsFunc(args[1:], func(pattern []byte) bool {
			return matchPattern(strings.ToLower(shown(pattern)), setting[0])
		})
	})
	c.out.pairs(len(settings))
	for _, setting := range settings {
		c.out.bulks(setting[:]...)
	}
	return nil
}

func (c *conn) module(args [][]byte) error {
	if !is(args[0], "list") {
		return errSubcommand(args[0], "Try MODULE LIST.")
	}
	c.listModules()
	return nil
}

func (c *conn) listModules() {
	out := &c.out
	out.array(1)
	out.pairs(4)
	out.bulks("name", "bf", "ver")
	out.integer(bloomVersion)
	out.bulks("path", "", "args")
	out.array(0)
}

// slowLog is SLOWLOG, as Redis answers it when the log is turned off.
func (c *conn) slowLog(args [][]byte) error {
	switch {
	case is(args[0], "get"):
		c.out.array(0)
	case is(args[0], "len"):
		c.out.integer(0)
	default:
		return errSubcommand(args[0], "No log is kept; try INFO commandstats.")
	}
	return nil
}

// latency is LATENCY, as Redis answers it when its monitor is turned off.
func (c *conn) latency(args [][]byte) error {
	switch {
	case is(args[0], "latest"):
		c.out.array(0)
	case is(args[0], "histogram"):
		c.out.pairs(0)
	default:
		return errSubcommand(args[0], "No events are kept; try INFO commandstats.")
	}
	return nil
}

func (c *conn) time([][]byte) error {
	now := time.Now()
	c.out.array(2)
	c.out.bulks(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000))
	return nil
}

func (c *conn) noCluster([][]byte) error {
	return replyError("ERR This instance has cluster support disabled")
}

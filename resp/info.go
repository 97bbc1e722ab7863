package resp

import (
	"fmt"
	"maps"
	"net"
	"os"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/filterstore/filterstore"
)

// infoSections are the parts of INFO, with Redis's names for them and their fields.
var infoSections = []struct {
	name      string
	byDefault bool
	write     func(c *conn, to *infoText)
}{
	{"Server", true, func(c *conn, to *infoText) {
		port := 0
		if address, ok := c.Addr().(*net.TCPAddr); ok {
			port = address.Port
		}
		uptime := int64(time.Since(c.started) / time.Second)
		to.text("redis_version", redisVersion)
		to.text("server_name", "filterstore")
		to.text("redis_mode", "standalone")
		to.number("arch_bits", strconv.IntSize)
		to.number("process_id", int64(os.Getpid()))
		to.number("tcp_port", int64(port))
		to.number("uptime_in_seconds", uptime)
		to.number("uptime_in_days", uptime/(24*60*60))
	}},
	{"Clients", true, func(c *conn, to *infoText) {
		to.number("connected_clients", c.counters.clients.Load())
		to.number("maxclients", int64(c.options.MaxConnections))
		to.number("blocked_clients", 0)
	}},
	{"Memory", true, func(c *conn, to *infoText) {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		metrics.Read(samples)
		to.number("used_memory", int64(samples[0].Value.Uint64()-samples[1].Value.Uint64()))
		to.number("mem_clients_normal", c.memory.inUse())
		to.number("maxmemory", 0)
		to.text("maxmemory_policy", "noeviction")
	}},
	{"Persistence", true, func(_ *conn, to *infoText) { to.number("loading", 0) }},
	{"Stats", true, func(c *conn, to *infoText) {
		stats := c.Stats()
		var calls int64
		for _, command := range stats.Commands {
			calls += command.Calls
		}
		to.number("total_connections_received", stats.Connections)
		to.number("total_commands_processed", calls)
		to.number("total_net_input_bytes", stats.BytesIn)
		to.number("total_net_output_bytes", stats.BytesOut)
		to.number("rejected_connections", stats.Rejected)
		to.number("evicted_keys", 0)
		to.number("evicted_clients", stats.Evicted)
		to.number("keyspace_hits", stats.Present)
		to.number("keyspace_misses", stats.Absent)
		to.number("total_error_replies", stats.Errors)
	}},
	{"Replication", true, func(c *conn, to *infoText) {
		if c.isReadOnly() {
			to.text("role", "slave")
		} else {
			to.text("role", "master")
		}
		to.number("connected_slaves", 0)
	}},
	{"Modules", true, func(_ *conn, to *infoText) { to.text("module", fmt.Sprint("name=bf,ver=", bloomVersion)) }},
	{"Commandstats", false, func(c *conn, to *infoText) {
		stats := c.Stats().Commands
		for _, name := range slices.Sorted(maps.Keys(stats)) {
			s := stats[name]
			to.text("cmdstat_"+name, fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=0,failed_calls=%d",
				s.Calls, s.Time.Microseconds(), s.Time.Seconds()*1e6/float64(s.Calls), s.Failed))
		}
	}},
	{"Cluster", true, func(_ *conn, to *infoText) { to.number("cluster_enabled", 0) }},
	{"Keyspace", true, func(c *conn, to *infoText) {
		count, err := c.census.take(c.store)
		if err != nil {
			to.err = err
		} else if count.filters > 0 {
			to.text("db0", fmt.Sprintf("keys=%d,expires=%d,avg_ttl=%.0f", count.filters, count.expiring, count.meanLife))
		}
	}},
}

type infoText struct {
	strings.Builder
	err error
}

func (t *infoText) text(field, value string)     { t.WriteString(field + ":" + value + "\r\n") }
func (t *infoText) number(field string, n int64) { t.text(field, strconv.FormatInt(n, 10)) }

// info is INFO [section...].
func (c *conn) info(args [][]byte) error {
	asked := func(name string) bool { return indexOf(args, name) >= 0 }
	all, defaults := asked("all") || asked("everything"), len(args) == 0 || asked("default")
	var text infoText
	for _, section := range infoSections {
		if all || defaults && section.byDefault || asked(section.name) {
			if text.Len() > 0 {
				text.WriteString("\r\n")
			}
			text.WriteString("# " + section.name + "\r\n")
			section.write(c, &text)
		}
	}
	if text.err == nil {
		c.out.bulks(text.String())
	}
	return text.err
}

// census counts the filters for INFO, which some clients send on every connection.
// The count of a large store is kept for a while, and its expiries are sampled.
type census struct {
	mu    sync.Mutex
	last  filterCount
	taken time.Time
}

type filterCount struct {
	filters, expiring int
	meanLife          float64 // in milliseconds, that the expiring ones have left
}

const (
	censusSample = 100 // the most filters that a census opens
	largeStore   = 1000
	censusLife   = 10 * time.Second
)

func (c *census) take(store *filterstore.Store) (filterCount, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last.filters > largeStore && time.Since(c.taken) < censusLife {
		return c.last, nil
	}
	names, err := store.Filters()
	if err != nil {
		return filterCount{}, err
	}
	count := filterCount{filters: len(names)}
	var expiring int
	var life float64
	sampled := min(len(names), censusSample)
	for i := range sampled {
		f, err := store.Filter(names[int64(i)*int64(len(names))/int64(sampled)])
		if err == nil && !f.Expiry().IsZero() { // a damaged filter must not silence INFO
			expiring++
			life += float64(max(f.Expiry().UnixMilli()-time.Now().UnixMilli(), 0))
		}
	}
	if expiring > 0 {
		count.expiring, count.meanLife = expiring*len(names)/sampled, life/float64(expiring)
	}
	c.last, c.taken = count, time.Now()
	return count, nil
}

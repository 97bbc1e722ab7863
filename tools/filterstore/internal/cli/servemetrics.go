package cli

import (
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/filterstore/filterstore/metrics"
	"github.com/filterstore/filterstore/resp"
)

// serveMetrics answers scrapes and health checks in the background, until the listener is closed.
func (a *app) serveMetrics(listener net.Listener, store *metrics.Collector, server *resp.Server) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(store, serverCollector{server},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	pages := http.NewServeMux()
	pages.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 16}))
	pages.Handle("GET /healthz", store.HealthHandler())
	pages.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "filterstore serves /metrics and /healthz", http.StatusNotFound)
	})
	web := &http.Server{Handler: pages, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	go func() {
		if err := web.Serve(listener); !errors.Is(err, net.ErrClosed) {
			a.say("filterstore: warning: metrics are no longer served: " + err.Error())
		}
	}()
}

// serverCollector reports a server's Stats. It describes no metrics in advance, which the registry allows.
type serverCollector struct{ server *resp.Server }

func (serverCollector) Describe(chan<- *prometheus.Desc) {}

func (c serverCollector) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	report := func(name, help string, kind prometheus.ValueType, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("filterstore_server_"+name, help, nil, labels), kind, value)
	}
	s := c.server.Stats()
	report("clients", "Open connections.", gauge, float64(s.Clients), nil)
	report("connections_total", "Connections that were accepted.", counter, float64(s.Connections), nil)
	report("rejected_connections_total", "Connections past --max-connections.", counter, float64(s.Rejected), nil)
	report("evicted_clients_total", "Clients that were closed for not reading their replies.", counter, float64(s.Evicted), nil)
	report("request_memory_bytes", "How much of --request-memory is in use.", gauge, float64(s.RequestMemory), nil)
	report("received_bytes_total", "Bytes of commands.", counter, float64(s.BytesIn), nil)
	report("sent_bytes_total", "Bytes of replies.", counter, float64(s.BytesOut), nil)
	report("errors_total", "Error replies.", counter, float64(s.Errors), nil)
	for answer, n := range map[string]int64{"present": s.Present, "absent": s.Absent} {
		report("lookups_total", "Items that were looked up.", counter, float64(n), prometheus.Labels{"answer": answer})
	}
	for name, command := range s.Commands {
		labels := prometheus.Labels{"command": name}
		report("commands_total", "Commands that ran.", counter, float64(command.Calls), labels)
		report("command_errors_total", "Commands that ran and gave an error.", counter, float64(command.Failed), labels)
		report("command_seconds_total", "Time spent in commands.", counter, command.Time.Seconds(), labels)
	}
}

package metrics_test

import (
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/metrics"
)

func ExampleNewCollector() {
	store, err := filterstore.Open("store", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	collector := metrics.NewCollector(store, nil)
	prometheus.MustRegister(collector)
	http.Handle("/metrics", promhttp.Handler())
	http.Handle("/healthz", collector.HealthHandler())
}

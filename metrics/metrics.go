// Package metrics reports the state of a [filterstore.Store] to Prometheus, and
// answers health checks. docs/server.md lists the metrics.
package metrics

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/filterstore/filterstore"
)

// DefaultMaxFilters is the default of [Options.MaxFilters].
const DefaultMaxFilters = 100

// Options choose the filters that get series of their own. The zero value of each is its default.
type Options struct {
	// MaxFilters is the most filters with series of their own: the first so many
	// by name. A scrape opens them, and no others. Below 0 it means none.
	MaxFilters int
	// Include, if it is set, leaves out the filters for which it returns false.
	Include func(name string) bool
}

const (
	// surveyLimit is the time after which a survey describes no more filters.
	surveyLimit = 2 * time.Second
	// A survey that took longer than cheapSurvey is reused for restFactor times as long.
	cheapSurvey = 50 * time.Millisecond
	restFactor  = 50
)

// Collector is a [prometheus.Collector] for one store. Its methods may run beside
// each other and beside any call of the store. However often it is scraped, slow
// surveys of a large store take at most a fiftieth of one core.
type Collector struct {
	current func() (*filterstore.Store, error)
	options Options
	now     func() time.Time

	mu        sync.Mutex
	surveyed  []prometheus.Metric
	goodUntil time.Time
}

// NewCollector returns a collector for store. A nil opts means the defaults. To register
// several, give each a label with [prometheus.WrapRegistererWith].
func NewCollector(store *filterstore.Store, opts *Options) *Collector {
	return NewCollectorFrom(func() (*filterstore.Store, error) { return store, nil }, opts)
}

// NewCollectorFrom is [NewCollector] for a store that may be exchanged for another.
// It calls current for each scrape and health check.
func NewCollectorFrom(current func() (*filterstore.Store, error), opts *Options) *Collector {
	options := *cmp.Or(opts, &Options{})
	options.MaxFilters = max(cmp.Or(options.MaxFilters, DefaultMaxFilters), 0)
	return &Collector{current: current, options: options, now: time.Now}
}

var (
	upDesc      = prometheus.NewDesc("filterstore_up", "1 if the store passes its health check.", nil, nil)
	filtersDesc = prometheus.NewDesc("filterstore_filters", "Filters in the store.", nil, nil)
	omittedDesc = prometheus.NewDesc("filterstore_filters_omitted", "Filters that have no series of their own.", nil, nil)

	filterUpDesc = filterDesc("up", "1 if the filter can be opened and described.")
)

func filterDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("filterstore_filter_"+name, help, []string{"filter"}, nil)
}

// description is what a survey learns of one filter.
type description struct {
	filterstore.Stats
	config filterstore.Config
}

var filterSeries = []struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(description) float64
}{
	{filterDesc("keys", "Keys in the filter; an estimate in a Bloom filter."), prometheus.GaugeValue,
		func(d description) float64 { return float64(d.Count) }},
	{filterDesc("capacity", "Keys that fit before the filter grows or is full; 0 if nothing bounds it."), prometheus.GaugeValue,
		func(d description) float64 { return float64(d.Capacity) }},
	{filterDesc("false_positive_rate", "The false-positive rate as the filter is filled now."), prometheus.GaugeValue,
		func(d description) float64 { return d.FPRate }},
	{filterDesc("false_positive_rate_limit", "The false-positive rate that the filter was made for."), prometheus.GaugeValue,
		func(d description) float64 { return d.config.FPRate }},
	{filterDesc("layers", "Layers that a lookup reads."), prometheus.GaugeValue,
		func(d description) float64 { return float64(d.Layers) }},
	{filterDesc("bytes", "Size on disk."), prometheus.GaugeValue,
		func(d description) float64 { return float64(d.Bytes) }},
	{filterDesc("pending_keys", "Keys whose changes wait for a merge."), prometheus.GaugeValue,
		func(d description) float64 { return float64(d.PendingKeys) }},
	{filterDesc("merges_total", "Merges by this process."), prometheus.CounterValue,
		func(d description) float64 { return float64(d.Merges) }},
	{filterDesc("stalls_total", "Changes in this process that waited for a merge."), prometheus.CounterValue,
		func(d description) float64 { return float64(d.Stalls) }},
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{upDesc, filtersDesc, omittedDesc, filterUpDesc} {
		descs <- desc
	}
	for _, series := range filterSeries {
		descs <- series.desc
	}
}

// Collect implements [prometheus.Collector]. Of a store that cannot answer, it reports only that.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	store, err := c.healthyStore()
	var surveyed []prometheus.Metric
	if err == nil {
		surveyed, err = c.recentSurvey(store)
	}
	metrics <- success(upDesc, err)
	for _, metric := range surveyed {
		metrics <- metric
	}
}

// success is a gauge that is 1 if there was no error.
func success(desc *prometheus.Desc, err error, labels ...string) prometheus.Metric {
	value := 1.0
	if err != nil {
		value = 0
	}
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (c *Collector) recentSurvey(store *filterstore.Store) ([]prometheus.Metric, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := c.now()
	if began.Before(c.goodUntil) {
		return c.surveyed, nil
	}
	surveyed, err := c.survey(store, began.Add(surveyLimit))
	if took := c.now().Sub(began); err == nil && took > cheapSurvey {
		c.surveyed, c.goodUntil = surveyed, began.Add(restFactor*took)
	}
	return surveyed, err
}

// survey counts the store's filters, and describes the chosen ones until the deadline.
func (c *Collector) survey(store *filterstore.Store, deadline time.Time) (metrics []prometheus.Metric, err error) {
	names, err := store.Filters()
	if err != nil {
		return nil, err
	}
	total, described := len(names), 0
	if include := c.options.Include; include != nil {
		names = slices.DeleteFunc(names, func(name string) bool { return !include(name) })
	}
	for _, name := range names {
		if described == c.options.MaxFilters || c.now().After(deadline) {
			break
		}
		d, err := describe(store, name)
		if errors.Is(err, filterstore.ErrNotFound) { // it was deleted just now
			total--
			continue
		}
		described++
		metrics = append(metrics, success(filterUpDesc, err, name))
		if err != nil {
			continue
		}
		for _, series := range filterSeries {
			metrics = append(metrics, prometheus.MustNewConstMetric(series.desc, series.kind, series.value(d), name))
		}
	}
	return append(metrics,
		prometheus.MustNewConstMetric(filtersDesc, prometheus.GaugeValue, float64(total)),
		prometheus.MustNewConstMetric(omittedDesc, prometheus.GaugeValue, float64(total-described)),
	), nil
}

func describe(store *filterstore.Store, name string) (description, error) {
	f, err := store.Filter(name)
	if err != nil {
		return description{}, err
	}
	stats, err := f.Stats()
	return description{stats, f.Config()}, err
}

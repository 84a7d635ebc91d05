package routes

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	factory = promauto.With(metrics.Registry)

	reviews = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "route_webhook_reviews_total", Help: "Admission reviews, by result.",
	}, []string{"result"})
	patchedReviews   = reviews.WithLabelValues("patched")
	unchangedReviews = reviews.WithLabelValues("unchanged")
	refusedReviews   = reviews.WithLabelValues("refused")

	reviewSeconds = factory.NewHistogram(prometheus.HistogramOpts{
		Name: "route_webhook_review_duration_seconds", Help: "Time to decide a review.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 4, 8),
	})
	routeStates = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "route_webhook_routes", Help: "The vClusters' routes, by state.",
	}, []string{"state"})
	reconciles = factory.NewCounter(prometheus.CounterOpts{
		Name: "route_webhook_reconciles_total", Help: "Times that a stored route was checked.",
	})
	writes = factory.NewCounter(prometheus.CounterOpts{
		Name: "route_webhook_writes_total", Help: "Patches sent to routes.",
	})
	failures = factory.NewCounter(prometheus.CounterOpts{
		Name: "route_webhook_errors_total",
		Help: "Attempts that failed for a route that has been pending for about 25 seconds.",
	})
	certificateExpiry = factory.NewGauge(prometheus.GaugeOpts{
		Name: "route_webhook_certificate_expiry_timestamp_seconds",
		Help: "When the certificate being served expires. 0 if there is none.",
	})
)

func reportAPIUp(up func() bool) {
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "route_webhook_api_up", Help: "1 while every watch works.",
	}, func() float64 {
		if up() {
			return 1
		}
		return 0
	})
}

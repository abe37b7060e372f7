package gateway

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/internal/sessions/peers"
	"github.com/turnpipe/turnpipe/internal/usage"
)

const (
	askUsage        = "usage"
	codeRateLimited = "rate_limit_exceeded"
)

// UsageReport is what tenants have used of each model.
type UsageReport struct {
	Data []PricedRow `json:"data"`
	// Tenants adds up each one's rows. What an engine saves shows only there, if summaries go to another model.
	Tenants []TenantUsage `json:"tenants"`
	// Gateways names those whose calls are counted. One that is down or does not answer is not among them.
	Gateways []string `json:"gateways"`
}

// PricedRow has a cost if its model has a price.
type PricedRow struct {
	usage.Row
	Cost *float64 `json:"cost,omitempty"`
}

// TenantUsage has a cost if all of the tenant's models have a price.
type TenantUsage struct {
	Tenant string `json:"tenant"`
	usage.Count
	Cost *float64 `json:"cost,omitempty"`
}

// limited holds a route that calls a model to its tenant's limits.
func (g *Gateway) limited(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if over := g.Usage.Admit(callerOf(r).tenant); over != nil {
			return &apiError{
				status: http.StatusTooManyRequests, kind: "rate_limit_error", code: codeRateLimited, message: over.Error(),
				retryAfter: strconv.Itoa(int(over.Wait.Seconds())),
			}
		}
		return h(w, r)
	}
}

func (g *Gateway) showOwnUsage(w http.ResponseWriter, r *http.Request) error {
	return g.showUsage(w, r, &callerOf(r).tenant)
}

func (g *Gateway) showAllUsage(w http.ResponseWriter, r *http.Request) error {
	return g.showUsage(w, r, nil)
}

func (g *Gateway) showUsage(w http.ResponseWriter, r *http.Request, tenant *string) error {
	query := usage.Query{Tenant: tenant, Since: r.URL.Query().Get("since"), Until: r.URL.Query().Get("until")}
	for _, name := range []string{"since", "until"} {
		day := r.URL.Query().Get(name)
		if _, err := time.Parse(time.DateOnly, day); day != "" && err != nil {
			return invalid(name, "%s must be a day, such as 2026-01-31", name)
		}
	}
	if query.Until != "" && query.Until < query.Since {
		return invalid("until", "until must not be before since")
	}
	return sendJSON(w, g.gatherUsage(r.Context(), query))
}

// gatherUsage adds up the ledgers of all gateways.
func (g *Gateway) gatherUsage(ctx context.Context, query usage.Query) UsageReport {
	answers, names := askOthers(ctx, g.Peers, func(ctx context.Context, holder string) (rows []usage.Row, err error) {
		err = g.Peers.Ask(ctx, holder, askUsage, query, &rows)
		return rows, err
	})
	rows := append(g.Usage.Rows(query), slices.Concat(answers...)...)
	return reportUsage(usage.Sum(rows), g.Usage.Prices(), append([]string{g.Peers.Self().Name}, names...))
}

// reportUsage takes rows in the order of their tenants.
func reportUsage(rows []usage.Row, prices usage.Prices, gateways []string) UsageReport {
	report := UsageReport{[]PricedRow{}, []TenantUsage{}, gateways}
	for len(rows) > 0 {
		sum, byModel := TenantUsage{Tenant: rows[0].Tenant}, map[string]usage.Count{}
		for ; len(rows) > 0 && rows[0].Tenant == sum.Tenant; rows = rows[1:] {
			row := rows[0]
			report.Data = append(report.Data, PricedRow{row, prices.Cost(row.Model, row.Count)})
			sum.Count, byModel[row.Model] = sum.Plus(row.Count), row.Count
		}
		if cost, calls := prices.Total(byModel); calls == sum.Calls {
			sum.Cost = cost
		}
		report.Tenants = append(report.Tenants, sum)
	}
	return report
}

// askOthers asks all other gateways at once, and returns the answers that came, with who gave them.
func askOthers[A any](ctx context.Context, p *peers.Peers, ask func(ctx context.Context, holder string) (A, error)) (answers []A, names []string) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	others := p.Others()
	all, errs := make([]A, len(others)), make([]error, len(others))
	var asking sync.WaitGroup
	for i, peer := range others {
		asking.Go(func() { all[i], errs[i] = ask(ctx, peer.Holder) })
	}
	asking.Wait()
	for i, peer := range others {
		if errs[i] == nil {
			answers, names = append(answers, all[i]), append(names, peer.Name)
		}
	}
	return answers, names
}

func (g *Gateway) answerUsage() {
	peers.Handle(g.Peers, askUsage, func(query usage.Query) ([]usage.Row, error) { return g.Usage.Rows(query), nil })
}

// watchedResponse finds the usage in a provider's response on its way to the client.
type watchedResponse struct {
	http.ResponseWriter
	succeeded bool
	usage     usage.Watcher
}

func (w *watchedResponse) WriteHeader(status int) {
	w.succeeded = status/100 == 2
	w.ResponseWriter.WriteHeader(status)
}

func (w *watchedResponse) Write(piece []byte) (int, error) {
	_, _ = w.usage.Write(piece) // it never fails
	return w.ResponseWriter.Write(piece)
}

// Unwrap is for [http.ResponseController].
func (w *watchedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

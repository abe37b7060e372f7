package gateway

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// relayTo passes a request to a run's provider, with the client's own headers and none of the gateway's keys.
func (g *Gateway) relayTo(to destination) handler {
	return func(w http.ResponseWriter, r *http.Request) (failure error) {
		proxy := httputil.ReverseProxy{
			Rewrite: func(p *httputil.ProxyRequest) {
				target := to.url("")
				target.RawQuery = strings.Trim(target.RawQuery+"&"+r.URL.RawQuery, "&")
				if password, given := target.User.Password(); given && r.Header.Get("Authorization") == "" {
					p.Out.SetBasicAuth(target.User.Username(), password)
				}
				p.Out.URL, _ = url.Parse(target.String()) // which gives the path its first slash
				p.Out.Host = ""
				p.Out.Header.Del("X-Gateway-Token")
			},
			ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
				failure = refuse(http.StatusBadGateway, "upstream_unreachable", "", "cannot reach the provider at %s: %v", to.base.Host, err)
			},
			FlushInterval: -1,
			ErrorLog:      slog.NewLogLogger(g.Logger.Handler(), slog.LevelDebug),
		}
		proxy.ServeHTTP(w, r)
		return failure
	}
}

// localEnd is the address at which a request reached the gateway.
func localEnd(r *http.Request) netip.AddrPort {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return local.AddrPort()
}

func isThisMachine(r *http.Request, address netip.Addr) bool {
	return address.IsLoopback() || address.IsUnspecified() || address.Unmap() == localEnd(r).Addr().Unmap()
}

func isFromThisMachine(r *http.Request) bool {
	remote, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && isThisMachine(r, remote.Addr())
}

// isThisGateway reports whether a URL leads to the listener that r came to.
func isThisGateway(r *http.Request, address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Port() != strconv.Itoa(int(localEnd(r).Port())) {
		return false
	}
	host, err := netip.ParseAddr(u.Hostname())
	return strings.EqualFold(u.Hostname(), "localhost") || err == nil && isThisMachine(r, host)
}

package inspector

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed assets
var assets embed.FS

// policy allows the page its own files and its own API. With Trusted Types required and
// none allowed, the browser refuses to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes is not left to package mime, which takes the machine's word for them.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Routes returns a handler for each of the page's files, by its [http.ServeMux] pattern.
func Routes() map[string]http.Handler {
	routes := map[string]http.Handler{}
	files, _ := assets.ReadDir("assets") // reading embedded files cannot fail
	for _, file := range files {
		pattern := "/inspector/" + file.Name()
		if file.Name() == "index.html" {
			pattern = "/{$}"
		}
		routes[pattern] = serve(file.Name())
	}
	return routes
}

func serve(name string) http.HandlerFunc {
	content, _ := assets.ReadFile("assets/" + name)
	tag := fmt.Sprintf(`"%.16x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Type", contentTypes[path.Ext(name)])
		header.Set("Content-Security-Policy", policy)
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", tag)
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
}

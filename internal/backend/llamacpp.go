package backend

import (
	"context"
	"net/http"
)

const (
	llamaPropsPath = "props"
	// defaultSlots is how many llama.cpp has unless it is given a number. Those share one window, where
	// a given number have one each. It tells only the number.
	defaultSlots = "4"
)

// closesUnannounced is true of llama.cpp, which closes a connection after a stream although it has
// offered to keep it. A call that took that connection at once would be lost.
func closesUnannounced(resp *http.Response) bool { return resp.Header.Get("Server") == "llama.cpp" }

// askAboutSlots tells the queue whether llama.cpp's calls share their window.
func (c *Client) askAboutSlots(ctx context.Context, window int) {
	root, _ := c.atRoot()
	props, err := root.get(ctx, llamaPropsPath)
	if err != nil {
		return
	}
	if props.Get("total_slots") != defaultSlots {
		window = 0
	}
	c.queue.sharedTokens.Store(int64(window))
}

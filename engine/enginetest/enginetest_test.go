package enginetest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/enginetest"
	"github.com/turnpipe/turnpipe/legacy"
)

type disposable struct {
	legacy.Engine
	disposals int
}

func (d *disposable) Dispose(context.Context) error {
	d.disposals++
	return nil
}

func TestEachEngineIsDisposedOfBeforeItsFactorysCleanUp(t *testing.T) {
	enginetest.Run(t, func(t *testing.T) engine.Engine {
		e := &disposable{}
		t.Cleanup(func() { assert.Equal(t, 1, e.disposals) })
		return e
	})
}

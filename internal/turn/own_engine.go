package turn

import (
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// ChooseEngine returns the events that give a session its own engine, or with the zero value the
// slot's. They create a session that does not exist, so that the engine can serve its first turn.
func ChooseEngine(s *projections.Session, env Env, name Name, own events.OwnEngine) []events.Event {
	if s.Engine == own {
		return nil
	}
	return append(env.Create(s, name), env.Event(&events.EngineChosen{Engine: own}))
}

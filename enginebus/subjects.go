package enginebus

import (
	"maps"
	"slices"
)

const (
	inboxPrefix = "_INBOX."
	// rollCallSubject asks every worker for a heartbeat now.
	rollCallSubject = "pipeline.rollcall"
)

func callSubject(queue, point string) string  { return "pipeline.call." + queue + "." + point }
func consumerName(queue, point string) string { return queue + "_" + point }
func workerSubject(id string) string          { return "pipeline.worker." + id }

// CancelSubject is where every worker of a plugin listens for cancellations.
func CancelSubject(id string) string { return "pipeline.cancel." + id }

func hostSubject(host, queue, callID string) string {
	return "pipeline.host." + host + "." + queue + "." + callID
}

// Permissions returns the NATS subjects that the workers of one plugin need, and
// that let them reach no other plugin's calls.
func Permissions(id string) (publish, subscribe []string) {
	publish = []string{workerSubject(id), hostSubject("*", id, "*") + ".*"}
	for _, point := range pointsOf(slices.Sorted(maps.Keys(methods))) {
		consumer := streamName + "." + consumerName(id, point)
		publish = append(publish, "$JS.API.CONSUMER.INFO."+consumer, "$JS.API.CONSUMER.MSG.NEXT."+consumer,
			// The two forms of an acknowledgement differ in length. With a bare ">", each
			// would match the other form for any consumer, and an acknowledgement can pull.
			"$JS.ACK."+consumer+".*.*.*.*.*", "$JS.ACK.*.*."+consumer+".*.*.*.*.>")
	}
	return publish, []string{inboxPrefix + id + ".>", CancelSubject(id), rollCallSubject}
}

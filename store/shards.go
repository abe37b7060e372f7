package store

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/events"
)

// Buckets is how many buckets the sessions' subjects fall into, and so the most
// streams that a log can be split over.
const Buckets = 16

// ShardOf returns which of that many streams holds a subject.
func ShardOf(subject string, shards int) int {
	bucket, _ := strconv.ParseUint(strings.TrimPrefix(subject, "pipeline.log.")[:1], Buckets, 8)
	return int(bucket) % max(1, shards)
}

// layout returns the stream's name and subjects. The name holds the number of
// shards, so a gateway with another number collides instead of misreading.
func (c Config) layout() (name string, subjects []string) {
	if c.Shards <= 1 {
		return streamName, []string{events.AllSubjects}
	}
	for bucket := c.Shard; bucket < Buckets; bucket += c.Shards {
		subjects = append(subjects, fmt.Sprintf("pipeline.log.%x.*", bucket))
	}
	return fmt.Sprintf("%s_%d_OF_%d", streamName, c.Shard, c.Shards), subjects
}

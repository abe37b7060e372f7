package compress

// dictionary holds what most frames say apart from their content, since a frame is too short to repeat
// it. Stored logs refer to its bytes by position, so it never changes: another one needs new kinds of pack.
const dictionary = `"type":"session.created","data":{"key":"auto/","tenant":"` +
	`"type":"literal.stored","data":{"hash":"","value":{"target":{"backend":"","renderer":""},"window":200000,"reserve":20000,"keepRecent":20000,"maxBytes":20971520,"maxWaitNanos":5000000000}}},{"id":"01` +
	`","value":{"model":"","max_tokens":32000,"stream":true,"stream_options":{"include_usage":true}},"tokens":` +
	`","type":"view.changed","data":{"dropped":[{"last":"01"}],"wordings":[{"entry":"01"}],"insertions":[{"after":"01` +
	`","type":"lease.accepted","data":{"engine":"recall","purpose":"maintain","holder":"","expires":"20` +
	`","type":"lease.released","data":{"lease":"01` +
	`","type":"compaction.recorded","data":{"engine":"legacy","summary":{"id":"01"},"through":"01","tokensBefore":0,"tokensAfter":` +
	`","type":"prompt.planned","data":{"purpose":"side","engine":"recall","model":"","renderer":"responses/2","api":"responses","hash":"` +
	`","addition":"","engineTools":"","thread":{"backend":""},"asSent":true,"working":0,"summary":0,"additions":0},{"literal":"` +
	`{"point":"commitTurn","micros":0},{"point":"maintain","micros":` +
	`"content":[{"type":"thinking","thinking":"","signature":""},{"type":"text","text":"","cache_control":{"type":"ephemeral"}}],"isError":true,` +
	`<system-reminder>\n</system-reminder>"arguments":{"file_path":"/","old_string":"","new_string":"","description":"` +

	// A reply in the Responses API.
	`","responses":{"bare":true}}],"timestamp":17,"responses":{}},"tokens":` +
	`"responses":{"item":{"id":"fc_","type":"function_call","status":"completed"}},{"id":"rs_","type":"reasoning","encrypted_content":"gAAAAA","summary":[]},` +
	`","responses":{"part":{"type":"output_text","annotations":[],"logprobs":[]},"item":{"id":"msg_","type":"message","status":"completed","role":"assistant"}}}],` +
	`},"response":{"id":"resp_","object":"response","created_at":17,"status":"completed","background":false,"error":null,"incomplete_details":null,` +
	`"model":"gpt-5","output":0,"previous_response_id":null,"usage":{"input_tokens":0,"input_tokens_details":{"cached_tokens":0},"output_tokens":0,` +
	`"output_tokens_details":{"reasoning_tokens":0},"total_tokens":0}},"api":"responses","repeated":"","thread":"resp_"],"names":["` +

	// A step in Anthropic's Messages.
	`","renderer":"anthropic/2","api":"anthropic","hash":"` +
	`","message":{"role":"toolResult","toolCallId":"toolu_01","content":[{"type":"text","text":""}],"timestamp":17,"anthropic":{"string":true}},"tokens":` +
	`"},{"type":"toolCall","id":"toolu_01","name":"bash","arguments":{"command":""}}],"timestamp":18,"anthropic":{}},"tokens":` +
	`},"response":{"id":"msg_01","type":"message","role":"assistant","model":"claude-sonnet-4-5-2025","content":0,"stop_reason":"end_turn","stop_sequence":null,` +
	`"content":0,"stop_reason":"tool_use","stop_sequence":null,"usage":{"input_tokens":0,"cache_creation_input_tokens":0,"cache_read_input_tokens":` +
	`0,"cache_creation":{"ephemeral_5m_input_tokens":0,"ephemeral_1h_input_tokens":0},"output_tokens":0,"service_tier":"standard"}},"api":"anthropic","usage":{"input":` +
	`0,"cacheWritten":0},"requestId":"req_011C"}}},{"id":"01` +
	`,"anthropic":{"markers":{"0":{"type":"ephemeral"}}}},"tokens":` +

	// A reply in chat from a server that sorts its members.
	`},"response":{"choices":[{"finish_reason":"tool_calls","index":0,"message":0}],"created":18},"response":{"choices":[{"finish_reason":"stop","index":0,"message":0}],"created":17` +
	`,"id":"chatcmpl-","model":"","object":"chat.completion","usage":{"completion_tokens":1,"prompt_tokens":1,"total_tokens":1}},"usage":{"input":` +

	// A turn in chat.
	`","message":{"role":"toolResult","toolCallId":"call_","toolName":"","content":[{"type":"toolCall","id":"call_","name":"read","arguments":{"path":"` +
	`"logprobs":null,"finish_reason":"tool_calls"}],"usage":{"prompt_tokens":` +
	`}],"arrival":"whole","sent":"","marks":{"tips":[""],"trail":[""]}}},{"id":"01` +
	`","type":"turn.committed","data":{"length":` +
	`{"v":2,"n":1,"epoch":1,"prev":"","events":[{"id":"01` +
	`","type":"engine.advanced","data":{"engine":"legacy","through":1,"timings":[{"point":"ingestBatch","micros":1},{"point":"afterTurn","micros":1}]}},{"id":"01` +
	`","type":"step.admitted","data":{"holder":"","key":"","digest":"","entries":[{"id":"01","message":{"role":"user","content":"","timestamp":17},"tokens":` +
	`1}],"arrival":"alone","sent":""}},{"id":"01` +
	`","type":"prompt.planned","data":{"engine":"legacy","model":"","renderer":"openai/1","hash":"","fields":"","system":"","tools":"","limits":"` +
	`","parts":[{"same":1},{"last":"01","count":2}],"tokens":{"system":1,"count":2}],"tokens":{"tools":1,"history":1,"turn":1},"budget":1,"assembleMicros":` +
	`","type":"model.replied","data":{"entry":{"id":"01","message":{"role":"assistant","content":[{"type":"text","text":""}],"timestamp":17},"tokens":` +
	`1},"response":{"id":"chatcmpl-","object":"chat.completion","created":17,"model":"gpt-","choices":[{"index":0,"message":0,"finish_reason":"stop"}],"usage":{"prompt_tokens":` +
	`","choices":[{"index":0,"message":0,"logprobs":null,"finish_reason":"stop"}],"usage":{"prompt_tokens":1,"completion_tokens":1,"total_tokens":` +
	`1,"prompt_tokens_details":{"cached_tokens":0,"audio_tokens":0},"completion_tokens_details":{"reasoning_tokens":0,"audio_tokens":0,` +
	`"accepted_prediction_tokens":0,"rejected_prediction_tokens":0}},"service_tier":"default","system_fingerprint":"fp_"},"usage":{"input":1,"output":1,"cacheRead":` +
	`1},"requestId":"req_"}},{"id":"01","type":"turn.committed","data":{"key":"","digest":"","length":1,"owes":"legacy"}}]}`

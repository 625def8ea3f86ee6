package readiness

// popularRules cover custom kinds that have no Ready condition, and that kstatus
// therefore calls ready at once. They apply once a controller has written a status.
var popularRules = func() (rules []Rule) {
	add := func(rule Rule, group string, kinds ...string) {
		for _, kind := range kinds {
			rule.Group, rule.Kind = group, kind
			rules = append(rules, rule)
		}
	}
	const gatewayAPI, parents = "gateway.networking.k8s.io", ".status.parents[*].conditions"
	add(Rule{Ready: []Check{{Condition: "Accepted"}}}, gatewayAPI, "GatewayClass")
	add(Rule{Ready: []Check{{Condition: "Accepted", Operator: "!=", Value: "False"}, {Condition: "Programmed"}}}, gatewayAPI, "Gateway")
	add(Rule{Ready: []Check{{Path: parents, Condition: "Accepted"}, {Path: parents, Condition: "ResolvedRefs", Operator: "!=", Value: "False"}}},
		gatewayAPI, "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")

	const phase, health = ".status.phase", ".status.health"
	add(Rule{Ready: []Check{{Path: phase, Value: "Healthy"}}, Failed: []Check{{Path: phase, Value: "Degraded"}}}, "argoproj.io", "Rollout")

	add(Rule{Ready: []Check{{Condition: "Reconciled"}, {Condition: "Available"}}},
		"monitoring.coreos.com", "Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler")

	// Yellow counts as ready: a single node has nowhere to put replicas, and stays so.
	add(Rule{
		Ready:  []Check{{Path: phase, Value: "Ready"}, {Path: health, Operator: "!=", Value: "red"}, {Path: health, Operator: "!=", Value: "unknown"}},
		Failed: []Check{{Path: phase, Value: "Invalid"}},
	}, "elasticsearch.k8s.elastic.co", "Elasticsearch")
	green := Rule{Ready: []Check{{Path: health, Value: "green"}}}
	add(green, "kibana.k8s.elastic.co", "Kibana")
	add(green, "apm.k8s.elastic.co", "ApmServer")
	add(green, "beat.k8s.elastic.co", "Beat")
	add(green, "agent.k8s.elastic.co", "Agent")
	return rules
}()

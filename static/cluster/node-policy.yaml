# Keeps each pod of node-access.yaml's account to its own Node, and there to one condition, its ledger's annotation and
# the removal of one taint. Put in your account, condition type and taint key. It needs Kubernetes 1.30 or later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: plugprobe-node, labels: {app.kubernetes.io/name: plugprobe-node}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], operations: [UPDATE]}
      - {apiGroups: [events.k8s.io], apiVersions: [v1], resources: [events], operations: [CREATE]}
  matchConditions:
    - name: account
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:plugprobe-node'
  variables:
    - {name: conditionType, expression: "'PluginsReady'"}
    - {name: taintKey, expression: "'plugprobe/not-ready'"}
    - name: ledgerKey
      expression: >-
        variables.conditionType.contains('/')
          ? variables.conditionType.replace('/', '.ledger.plugprobe/')
          : 'ledger.plugprobe/' + variables.conditionType
    # The API server takes this from the pod's token.
    - name: ownNode
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - {name: isEvent, expression: "request.resource.resource == 'events'"}
    # As plain maps, so that fields of later Kubernetes versions are compared too.
    - {name: after, expression: dyn(object)}
    - {name: before, expression: dyn(oldObject)}
    - {name: taintsAfter, expression: "variables.after.spec.?taints.orValue([])"}
    - {name: taintsBefore, expression: "variables.before.spec.?taints.orValue([])"}
    - {name: annotationsAfter, expression: "variables.after.metadata.?annotations.orValue({})"}
    - {name: annotationsBefore, expression: "variables.before.metadata.?annotations.orValue({})"}
    - name: free
      expression: >-
        {'metadata': ['annotations', 'managedFields', 'resourceVersion'], 'spec': ['taints'], 'status': ['conditions']}
  validations:
    - reason: Forbidden
      message: plugprobe may write only about the node that its pod runs on
      expression: >-
        variables.ownNode != '' && (variables.isEvent
          ? request.namespace == 'default' &&
            variables.after.regarding.kind == 'Node' && variables.after.regarding.name == variables.ownNode
          : variables.after.metadata.name == variables.ownNode)
    - reason: Forbidden
      message: plugprobe may change nothing of a Node but its conditions, annotations and taints
      expression: >-
        variables.isEvent || ['metadata', 'spec', 'status'].all(part,
          [variables.after[part], variables.before[part]].all(side, side.all(field,
            field in variables.free[part] ||
            (field in variables.after[part] && field in variables.before[part] &&
              variables.after[part][field] == variables.before[part][field]))))
    - reason: Forbidden
      message: plugprobe may change nothing of a Node's annotations but its own ledger
      expression: >-
        variables.isEvent || [variables.annotationsAfter, variables.annotationsBefore].all(side, side.all(key,
          key == variables.ledgerKey ||
          (key in variables.annotationsAfter && key in variables.annotationsBefore &&
            variables.annotationsAfter[key] == variables.annotationsBefore[key])))
    - reason: Forbidden
      message: plugprobe may only remove its own taint
      expression: >-
        variables.isEvent || (
          variables.taintsAfter.all(taint, taint in variables.taintsBefore) &&
          variables.taintsBefore.all(taint, taint.key == variables.taintKey || taint in variables.taintsAfter))
    - reason: Forbidden
      message: plugprobe may only write its own condition
      expression: >-
        variables.isEvent ||
          variables.after.status.?conditions.orValue([]).filter(c, c.type != variables.conditionType) ==
          variables.before.status.?conditions.orValue([]).filter(c, c.type != variables.conditionType)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: plugprobe-node, labels: {app.kubernetes.io/name: plugprobe-node}}
spec:
  policyName: plugprobe-node
  validationActions: [Deny]

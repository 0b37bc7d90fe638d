apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ include "example.driver" . }}
spec:
  selectors:
    - cel:
        expression: device.driver == "{{ include "example.driver" . }}"

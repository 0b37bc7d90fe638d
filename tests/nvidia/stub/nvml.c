// The NVML of a machine with no GPU: what NVIDIA's DRA driver calls on its way to serving.
#include <stdio.h>

enum { SUCCESS = 0 };

int nvmlInit(void) { return SUCCESS; }
int nvmlInit_v2(void) { return SUCCESS; }
int nvmlInitWithFlags(unsigned flags) { return SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int code) { return "an error of the stub NVML"; }

int nvmlDeviceGetCount_v2(unsigned *count) {
  *count = 0;
  return SUCCESS;
}

int nvmlSystemGetDriverVersion(char *version, unsigned length) {
  snprintf(version, length, "580.0.0");
  return SUCCESS;
}

int nvmlSystemGetCudaDriverVersion(int *version) {
  *version = 13000;
  return SUCCESS;
}

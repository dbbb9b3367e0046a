"""The known causes of a crash, and what to do about each."""

import re
from typing import NamedTuple


class Known(NamedTuple):
    pattern: str
    advice: str
    # When one rank dies, the others report this. So an error that came before it is the cause.
    may_follow: bool = False


STOPPED_WHILE_LOADING = (
    "A signal from outside stopped it while it loaded, most likely because its startup probe ran out of time."
    " If the pod's Events say so, raise that probe's failureThreshold"
)
_KNOWN = (
    Known(
        r"Waiting for creating a placement group|Cannot provide a placement group",
        "Ray cannot find enough free GPUs. See that every worker pod runs and has joined, with ray status",
    ),
    Known(
        r"KV cache is needed|larger than the maximum number of tokens that can be stored in KV cache",
        "The KV cache is too small for the context. Lower --max-model-len, or raise"
        " --gpu-memory-utilization, or use more or larger GPUs",
    ),
    Known(
        r"is greater than the derived (max_model_len|context_length)",
        "The model has no such context length. Lower --max-model-len (in SGLang, --context-length)",
    ),
    Known(
        r"Free memory on device .{0,80}is less than desired",
        "Too little GPU memory is free. Stop what else uses the GPU, or lower --gpu-memory-utilization",
    ),
    Known(
        r"No available memory for the cache blocks|Not enough memory\. Please try to increase",
        "The weights leave no GPU memory for the KV cache. Raise --gpu-memory-utilization"
        " (in SGLang, --mem-fraction-static), or use more or larger GPUs",
    ),
    Known(
        r"(CUDA|HIP)( error:)? out of memory|OutOfMemoryError",
        "It ran out of GPU memory. Use more or larger GPUs or a quantized model, or lower"
        " --gpu-memory-utilization or --max-num-seqs",
    ),
    Known(
        r"is less than requested memory for kv",
        "The node has too little memory for the KV cache. Lower VLLM_CPU_KVCACHE_SPACE",
    ),
    Known(
        r"No space left on device|Disk quota exceeded|Not enough free disk space",
        "The disk is full. Give the model's volume, or the node, more space",
    ),
    Known(
        r"Repository ?Not ?Found|RevisionNotFound|EntryNotFoundError|Repo id must be in the form"
        r"|is not a local folder|Invalid repository ID or local directory|No model found in"
        r"|Cannot find any model weights|NoSuch(Bucket|Key)|resource ('.{0,200}' )?not found",
        "The model is not there. Check its URI or path. A private one also needs a token",
    ),
    Known(
        r"GatedRepoError|access (a )?gated repo|HuggingFace authentication failed",
        "The model is gated. Accept its licence on the hub, and give the pod an HF_TOKEN of that account",
    ),
    Known(
        r"Error while deserializing header",
        "A file of the model is damaged or cut short. Download it again",
    ),
    Known(
        r"unrecognized arguments|unknown (shorthand )?flag|flag provided but not defined",
        "This version does not know that flag. Remove it, or use an image that has it",
    ),
    Known(
        r"plugin (type .{0,200}|\S+ (is )?)not (found|registered)|unknown plugin",
        "This version does not have that plugin. Correct its type in the configuration, or use an image that"
        " has it",
    ),
    Known(
        r"illegal memory access|uncorrectable ECC|fallen off the bus|device-side assert",
        "The GPU, or a kernel on it, has failed. Look for Xid errors in the node's kernel log",
    ),
    Known(
        r"cannot (list|watch) resource",
        "Grant its account list and watch on that resource",
    ),
    Known(
        r"NCCL|collective operation timeout|nccl[A-Z]\w+Error|DistBackendError",
        "The GPUs cannot talk to each other through NCCL. Check the size of /dev/shm and the network between"
        " the nodes, and set NCCL_DEBUG=INFO",
        may_follow=True,
    ),
)


def known_cause(error: str) -> Known | None:
    return next((known for known in _KNOWN if re.search(known.pattern, error)), None)

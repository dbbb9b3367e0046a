apiVersion: v1
items:
- apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  metadata:
    annotations: {modelFormat: huggingface, serving.kserve.io/deploymentMode: Knative}
    creationTimestamp: '2026-12-29T04:26:47Z'
    finalizers: [inferenceservice.finalizers]
    generation: 1
    name: knative
    namespace: old
    resourceVersion: '2381'
    uid: 63bb3b6d-07e4-44b8-bcba-2820eb88fbf7
  spec:
    predictor:
      model:
        modelFormat: {name: huggingface}
        name: ''
        resources: {}
        storageUri: hf://example/k
  status:
    conditions:
    - {lastTransitionTime: '2026-12-29T04:26:48Z', status: Unknown, type: IngressReady}
    - {lastTransitionTime: '2026-12-29T04:26:48Z', status: Unknown, type: PredictorReady}
    - {lastTransitionTime: '2026-12-29T04:26:48Z', status: Unknown, type: Ready}
    deploymentMode: Knative
    modelStatus: {transitionStatus: ''}
- apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  metadata:
    annotations: {serving.kserve.io/deploymentMode: ModelMesh}
    creationTimestamp: '2026-12-29T04:26:47Z'
    generation: 1
    name: mesh
    namespace: old
    resourceVersion: '2382'
    uid: 73cad9fb-ff1b-4182-ac26-dc03bcd60fb4
  spec:
    predictor:
      model:
        modelFormat: {name: sklearn}
        name: ''
        resources: {}
        storageUri: s3://example/k
  status:
    conditions:
    - {lastTransitionTime: '2026-12-29T04:26:48Z', status: Unknown, type: IngressReady}
    - {lastTransitionTime: '2026-12-29T04:26:48Z', status: Unknown, type: PredictorReady}
    - {lastTransitionTime: '2026-12-29T04:26:48Z', status: Unknown, type: Ready}
    deploymentMode: ModelMesh
    modelStatus: {transitionStatus: ''}
- apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  metadata:
    annotations: {modelFormat: huggingface, serving.kserve.io/deploymentMode: Standard}
    creationTimestamp: '2026-12-29T04:26:47Z'
    finalizers: [inferenceservice.finalizers]
    generation: 1
    name: misnamed
    namespace: old
    resourceVersion: '2387'
    uid: c0f505aa-fa15-4eb9-80fc-c59d7195f4bd
  spec:
    predictor:
      model:
        modelFormat: {name: huggingface}
        name: ''
        resources: {}
        runtime: hugginface
        storageUri: hf://example/k
  status:
    conditions:
    - {lastTransitionTime: '2026-12-29T04:26:48Z', status: Unknown, type: IngressReady}
    - {lastTransitionTime: '2026-12-29T04:26:48Z', status: Unknown, type: PredictorReady}
    - {lastTransitionTime: '2026-12-29T04:26:48Z', status: Unknown, type: Ready}
    deploymentMode: Standard
    modelStatus:
      lastFailureInfo: {message: Waiting for runtime to become available, reason: RuntimeNotRecognized}
      states: {activeModelState: '', targetModelState: FailedToLoad}
      transitionStatus: InvalidSpec
- apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  metadata:
    annotations: {modelFormat: huggingface, serving.kserve.io/deploymentMode: Standard, serving.kserve.io/stop: 'true'}
    creationTimestamp: '2026-12-29T04:26:47Z'
    finalizers: [inferenceservice.finalizers]
    generation: 1
    name: resting
    namespace: old
    resourceVersion: '2451'
    uid: f1f5d558-4c56-467f-b411-b5f571a6808a
  spec:
    predictor:
      model:
        modelFormat: {name: huggingface}
        name: ''
        resources: {}
        storageUri: hf://example/off
  status:
    clusterServingRuntimeName: kserve-huggingfaceserver
    conditions:
    - {lastTransitionTime: '2026-12-29T04:26:49Z', reason: Stopped, status: 'False', type: IngressReady}
    - {lastTransitionTime: '2026-12-29T04:26:47Z', reason: Stopped, status: 'False', type: PredictorReady}
    - {lastTransitionTime: '2026-12-29T04:26:49Z', reason: Stopped, status: 'False', type: Ready}
    - {lastTransitionTime: '2026-12-29T04:26:47Z', severity: Info, status: 'True', type: Stopped}
    deploymentMode: Standard
    modelStatus: {transitionStatus: ''}
- apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  metadata:
    annotations: {modelFormat: huggingface, serving.kserve.io/deploymentMode: Standard}
    creationTimestamp: '2026-12-29T04:26:47Z'
    finalizers: [inferenceservice.finalizers]
    generation: 2
    name: rolls
    namespace: old
    resourceVersion: '3537'
    uid: ff7f4fa1-42e4-4dc4-8a28-8619b5b714f2
  spec:
    predictor:
      model:
        modelFormat: {name: huggingface}
        name: ''
        resources: {}
        storageUri: hf://example/r
  status:
    address: {url: 'http://rolls-predictor.old.svc.cluster.local'}
    clusterServingRuntimeName: kserve-huggingfaceserver
    components:
      predictor: {url: 'http://rolls-predictor-old.example.com'}
    conditions:
    - {lastTransitionTime: '2026-12-29T04:30:58Z', status: 'True', type: IngressReady}
    - {lastTransitionTime: '2026-12-29T04:30:58Z', message: ReplicaSet "rolls-predictor-66f5d5c648" has timed out progressing., reason: ProgressDeadlineExceeded,
      status: 'False', type: PredictorReady}
    - {lastTransitionTime: '2026-12-29T04:30:58Z', message: ReplicaSet "rolls-predictor-66f5d5c648" has timed out progressing., reason: ProgressDeadlineExceeded,
      status: 'False', type: Ready}
    - {lastTransitionTime: '2026-12-29T04:26:49Z', severity: Info, status: 'False', type: Stopped}
    deploymentMode: Standard
    modelStatus:
      copies: {failedCopies: 0, totalCopies: 1}
      lastFailureInfo: {exitCode: 1, reason: ModelLoadFailed}
      states: {activeModelState: Loaded, targetModelState: FailedToLoad}
      transitionStatus: BlockedByFailedLoad
    observedGeneration: 4
    url: http://rolls-old.example.com
- apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  metadata:
    annotations: {modelFormat: huggingface, serving.kserve.io/deploymentMode: Standard}
    creationTimestamp: '2026-12-29T04:26:47Z'
    finalizers: [inferenceservice.finalizers]
    generation: 1
    name: slow
    namespace: old
    resourceVersion: '2434'
    uid: 0ef45d0f-9ef1-4152-b4af-b0a372650d82
  spec:
    predictor:
      model:
        modelFormat: {name: huggingface}
        name: ''
        resources: {}
        storageUri: hf://example/slow
  status:
    clusterServingRuntimeName: kserve-huggingfaceserver
    components:
      predictor: {}
    conditions:
    - {lastTransitionTime: '2026-12-29T04:26:49Z', message: Predictor HTTPRoute not created, reason: Predictor Deployment NotReady, status: 'False', type: IngressReady}
    - {lastTransitionTime: '2026-12-29T04:26:49Z', message: Deployment does not have minimum availability., reason: MinimumReplicasUnavailable, status: 'False',
      type: PredictorReady}
    - {lastTransitionTime: '2026-12-29T04:26:49Z', message: Predictor HTTPRoute not created, reason: Predictor Deployment NotReady, status: 'False', type: Ready}
    - {lastTransitionTime: '2026-12-29T04:26:47Z', severity: Info, status: 'False', type: Stopped}
    deploymentMode: Standard
    modelStatus:
      copies: {failedCopies: 0}
      states: {activeModelState: '', targetModelState: Pending}
      transitionStatus: InProgress
    observedGeneration: 1
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    creationTimestamp: '2026-12-29T04:26:48Z'
    generation: 4
    labels: {app: isvc.rolls-predictor, component: predictor, serving.kserve.io/inferenceservice: rolls}
    name: rolls-predictor
    namespace: old
    resourceVersion: '3536'
    uid: a4aaf76d-8b87-4327-8659-7ff28af02d8a
  spec: {replicas: 1}
  status:
    availableReplicas: 1
    conditions:
    - {lastTransitionTime: '2026-12-29T04:27:01Z', lastUpdateTime: '2026-12-29T04:27:01Z', message: Deployment has minimum availability., reason: MinimumReplicasAvailable,
      status: 'True', type: Available}
    - {lastTransitionTime: '2026-12-29T04:30:57Z', lastUpdateTime: '2026-12-29T04:30:57Z', message: ReplicaSet "rolls-predictor-66f5d5c648" has timed out
        progressing., reason: ProgressDeadlineExceeded, status: 'False', type: Progressing}
    observedGeneration: 4
    readyReplicas: 1
    replicas: 2
    unavailableReplicas: 1
    updatedReplicas: 1
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    creationTimestamp: '2026-12-29T04:26:47Z'
    generation: 1
    labels: {app: isvc.slow-predictor, component: predictor, serving.kserve.io/inferenceservice: slow}
    name: slow-predictor
    namespace: old
    resourceVersion: '4538'
    uid: 04e83afa-6c5e-4863-a13e-cbfb7b324d3d
  spec: {replicas: 1}
  status:
    conditions:
    - {lastTransitionTime: '2026-12-29T04:26:47Z', lastUpdateTime: '2026-12-29T04:26:47Z', message: Deployment does not have minimum availability., reason: MinimumReplicasUnavailable,
      status: 'False', type: Available}
    - {lastTransitionTime: '2026-12-29T04:36:48Z', lastUpdateTime: '2026-12-29T04:36:48Z', message: ReplicaSet "slow-predictor-74dcdc4655" has timed out
        progressing., reason: ProgressDeadlineExceeded, status: 'False', type: Progressing}
    observedGeneration: 1
    replicas: 1
    unavailableReplicas: 1
    updatedReplicas: 1
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-29T04:29:56Z'
    generation: 1
    labels: {app: isvc.rolls-predictor, component: predictor, pod-template-hash: 66f5d5c648, serving.kserve.io/inferenceservice: rolls}
    name: rolls-predictor-66f5d5c648-9sjvs
    namespace: old
    resourceVersion: '4281'
    uid: 28b02527-81f2-4d4d-8a11-5586c3a717e6
  spec: {nodeName: node}
  status:
    conditions:
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:29:56Z', status: 'True', type: PodScheduled}
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:29:57Z', status: 'True', type: Initialized}
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:29:57Z', status: 'False', type: ContainersReady}
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:29:57Z', status: 'False', type: Ready}
    containerStatuses:
    - image: kserve/huggingfaceserver:latest
      imageID: ''
      lastState:
        terminated: {exitCode: 1, finishedAt: '2026-12-29T04:35:13Z', reason: Error, startedAt: '2026-12-29T04:35:12Z'}
      name: kserve-container
      ready: false
      restartCount: 5
      started: false
      state:
        waiting: {message: back-off 300s restarting failed container=kserve-container pod=rolls-predictor-66f5d5c648-9sjvs, reason: CrashLoopBackOff}
    hostIP: 192.0.2.1
    initContainerStatuses:
    - image: kserve/storage-initializer:latest
      imageID: ''
      lastState: {}
      name: storage-initializer
      ready: true
      restartCount: 0
      started: true
      state:
        terminated: {exitCode: 0, finishedAt: '2026-12-29T04:29:58Z', reason: Completed, startedAt: '2026-12-29T04:29:57Z'}
    phase: Running
    podIP: 192.0.2.34
    podIPs:
    - {ip: 192.0.2.34}
    qosClass: Burstable
    startTime: '2026-12-29T04:29:57Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-29T04:26:49Z'
    generation: 1
    labels: {app: isvc.rolls-predictor, component: predictor, pod-template-hash: 685cb94bb7, serving.kserve.io/inferenceservice: rolls}
    name: rolls-predictor-685cb94bb7-rk7x2
    namespace: old
    resourceVersion: '2614'
    uid: 01c33cca-eef1-4a5e-b21f-a85f43e2b0c4
  spec: {nodeName: node}
  status:
    conditions:
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:26:49Z', status: 'True', type: PodScheduled}
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:26:50Z', status: 'True', type: Initialized}
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:27:00Z', status: 'True', type: ContainersReady}
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:27:00Z', status: 'True', type: Ready}
    containerStatuses:
    - image: kserve/huggingfaceserver:latest
      imageID: ''
      lastState: {}
      name: kserve-container
      ready: true
      restartCount: 0
      started: true
      state:
        running: {startedAt: '2026-12-29T04:26:50Z'}
    hostIP: 192.0.2.1
    initContainerStatuses:
    - image: kserve/storage-initializer:latest
      imageID: ''
      lastState: {}
      name: storage-initializer
      ready: true
      restartCount: 0
      started: true
      state:
        terminated: {exitCode: 0, finishedAt: '2026-12-29T04:26:50Z', reason: Completed, startedAt: '2026-12-29T04:26:50Z'}
    phase: Running
    podIP: 192.0.2.31
    podIPs:
    - {ip: 192.0.2.31}
    qosClass: Burstable
    startTime: '2026-12-29T04:26:49Z'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-12-29T04:26:47Z'
    generation: 1
    labels: {app: isvc.slow-predictor, component: predictor, pod-template-hash: 74dcdc4655, serving.kserve.io/inferenceservice: slow}
    name: slow-predictor-74dcdc4655-jfs2c
    namespace: old
    resourceVersion: '2488'
    uid: c6128f12-b629-4e05-b722-6cb907f0ada7
  spec: {nodeName: node}
  status:
    conditions:
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:26:47Z', status: 'True', type: PodScheduled}
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:26:48Z', status: 'True', type: Initialized}
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:26:48Z', status: 'False', type: ContainersReady}
    - {lastProbeTime: null, lastTransitionTime: '2026-12-29T04:26:48Z', status: 'False', type: Ready}
    containerStatuses:
    - image: kserve/huggingfaceserver:latest
      imageID: ''
      lastState: {}
      name: kserve-container
      ready: false
      restartCount: 0
      started: true
      state:
        running: {startedAt: '2026-12-29T04:26:48Z'}
    hostIP: 192.0.2.1
    initContainerStatuses:
    - image: kserve/storage-initializer:latest
      imageID: ''
      lastState: {}
      name: storage-initializer
      ready: true
      restartCount: 0
      started: true
      state:
        terminated: {exitCode: 0, finishedAt: '2026-12-29T04:26:48Z', reason: Completed, startedAt: '2026-12-29T04:26:48Z'}
    phase: Running
    podIP: 192.0.2.29
    podIPs:
    - {ip: 192.0.2.29}
    qosClass: Burstable
    startTime: '2026-12-29T04:26:48Z'
- apiVersion: v1
  count: 2
  eventTime: null
  firstTimestamp: '2026-12-29T04:26:48Z'
  involvedObject: {apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, name: knative, namespace: old, resourceVersion: '2379', uid: 63bb3b6d-07e4-44b8-bcba-2820eb88fbf7}
  kind: Event
  lastTimestamp: '2026-12-29T04:26:49Z'
  message: It is not possible to use Knative deployment mode when Knative Services are not available
  metadata: {creationTimestamp: '2026-12-29T04:26:48Z', name: knative.18f59ef6986c8163, namespace: old, resourceVersion: '2462', uid: 4f8489dc-546b-4855-bced-d1d75c19eeda}
  reason: ServerlessModeRejected
  reportingComponent: v1beta1Controllers
  reportingInstance: ''
  source: {component: v1beta1Controllers}
  type: Warning
- apiVersion: v1
  count: 17
  eventTime: null
  firstTimestamp: '2026-12-29T04:26:48Z'
  involvedObject: {apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, name: misnamed, namespace: old, resourceVersion: '2383', uid: c0f505aa-fa15-4eb9-80fc-c59d7195f4bd}
  kind: Event
  lastTimestamp: '2026-12-29T04:32:20Z'
  message: 'No ServingRuntimes or ClusterServingRuntimes with the name: hugginface'
  metadata: {creationTimestamp: '2026-12-29T04:26:48Z', name: misnamed.18f59ef6a2dc515a, namespace: old, resourceVersion: '3784', uid: 3c25b4ea-05d0-49e3-93bd-3c0ae37b4a4f}
  reason: InternalError
  reportingComponent: v1beta1Controllers
  reportingInstance: ''
  source: {component: v1beta1Controllers}
  type: Warning
- apiVersion: v1
  count: 3
  eventTime: null
  firstTimestamp: '2026-12-29T04:26:47Z'
  involvedObject: {apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, name: resting, namespace: old, resourceVersion: '2373', uid: f1f5d558-4c56-467f-b411-b5f571a6808a}
  kind: Event
  lastTimestamp: '2026-12-29T04:26:50Z'
  message: Istio VirtualService CRD not present; VirtualService reconciliation skipped. If you do not use Istio, set ingress.disableIstioVirtualHost=true.
  metadata: {creationTimestamp: '2026-12-29T04:26:47Z', name: resting.18f59ef68cf1b162, namespace: old, resourceVersion: '2483', uid: 24c6f246-5e65-4039-9795-a49d3d9edfc5}
  reason: VirtualServiceCRDNotFound
  reportingComponent: v1beta1Controllers
  reportingInstance: ''
  source: {component: v1beta1Controllers}
  type: Warning
- apiVersion: v1
  count: 24
  eventTime: null
  firstTimestamp: '2026-12-29T04:26:49Z'
  involvedObject: {apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, name: rolls, namespace: old, resourceVersion: '2394', uid: ff7f4fa1-42e4-4dc4-8a28-8619b5b714f2}
  kind: Event
  lastTimestamp: '2026-12-29T04:30:58Z'
  message: Istio VirtualService CRD not present; VirtualService reconciliation skipped. If you do not use Istio, set ingress.disableIstioVirtualHost=true.
  metadata: {creationTimestamp: '2026-12-29T04:26:49Z', name: rolls.18f59ef6cb2fe7d6, namespace: old, resourceVersion: '3534', uid: 4ca43169-2864-412e-85b9-b49b52fdb8a8}
  reason: VirtualServiceCRDNotFound
  reportingComponent: v1beta1Controllers
  reportingInstance: ''
  source: {component: v1beta1Controllers}
  type: Warning
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: '2026-12-29T04:30:58Z'
  involvedObject: {apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, name: rolls, namespace: old, resourceVersion: '3533', uid: ff7f4fa1-42e4-4dc4-8a28-8619b5b714f2}
  kind: Event
  lastTimestamp: '2026-12-29T04:30:58Z'
  message: 'InferenceService [rolls] is no longer Ready because of: PredictorReady, Ready, Stopped'
  metadata: {creationTimestamp: '2026-12-29T04:30:58Z', name: rolls.18f59f30c9ebf206, namespace: old, resourceVersion: '3535', uid: 77e09fd8-4623-4aa1-80eb-f5c5af4c41c9}
  reason: InferenceServiceNotReady
  reportingComponent: v1beta1Controllers
  reportingInstance: ''
  source: {component: v1beta1Controllers}
  type: Warning
- apiVersion: v1
  count: 577
  eventTime: null
  firstTimestamp: '2026-12-29T04:26:47Z'
  involvedObject: {apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, name: slow, namespace: old, resourceVersion: '2348', uid: 0ef45d0f-9ef1-4152-b4af-b0a372650d82}
  kind: Event
  lastTimestamp: '2026-12-29T04:36:48Z'
  message: Istio VirtualService CRD not present; VirtualService reconciliation skipped. If you do not use Istio, set ingress.disableIstioVirtualHost=true.
  metadata: {creationTimestamp: '2026-12-29T04:26:47Z', name: slow.18f59ef6830c1c5b, namespace: old, resourceVersion: '4539', uid: df7f684e-9928-45b1-a88c-9bd798d3668c}
  reason: VirtualServiceCRDNotFound
  reportingComponent: v1beta1Controllers
  reportingInstance: ''
  source: {component: v1beta1Controllers}
  type: Warning
kind: List

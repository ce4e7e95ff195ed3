"""The peers, timed from JPEG bytes to result. It runs in their own environment: see `speed`.

Arguments: a pickled list of JPEGs, and optionally YuNet-s as an ONNX file. It prints each peer's
CPU milliseconds a frame and mean count of faces. With a video instead, Face Mesh tracks that.
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import mediapipe
import numpy as np

Detect = Callable[[Any], list[Any]]  # a BGR image to centres and heights


def with_norfair(detect: Detect) -> Detect:
    import norfair

    tracker = norfair.Tracker("euclidean", 100, hit_counter_max=60, initialization_delay=0)

    def track(image: Any) -> list[Any]:
        faces = detect(image)
        tracker.update([norfair.Detection(np.array([face[:2]])) for face in faces])
        return faces

    return track


def blazeface(full_range: bool) -> Detect:
    model = mediapipe.solutions.face_detection.FaceDetection(model_selection=int(full_range))

    def detect(image: Any) -> list[Any]:
        found = model.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).detections or []
        boxes = (each.location_data.relative_bounding_box for each in found)
        return [(box.xmin * image.shape[1], box.ymin * image.shape[0]) for box in boxes]

    return detect


def face_mesh(faces: int) -> Detect:
    model = mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=faces)

    def detect(image: Any) -> list[Any]:
        found = model.process(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).multi_face_landmarks or []
        return [(face.landmark[1].x, face.landmark[1].y) for face in found]

    return detect


def yunet(path: str) -> Detect:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    strides = (8, 16, 32)
    names = [f"{kind}_{stride}" for stride in strides for kind in ("cls", "obj", "bbox")]

    def detect(image: Any) -> list[Any]:
        bottom, right = (-side % 32 for side in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
        outputs = iter(session.run(names, {"input": cv2.dnn.blobFromImage(padded)}))
        boxes, scores = [], []
        for stride, classes, objects, shapes in zip(
            strides, outputs, outputs, outputs, strict=True
        ):
            sureness = np.sqrt(classes * objects).ravel()
            for cell in np.flatnonzero(sureness > 0.45):
                size = stride * np.exp(shapes[0, cell, 2:])
                place = stride * (
                    divmod(cell, padded.shape[1] // stride)[::-1] + shapes[0, cell, :2]
                )
                boxes.append([*(place - size / 2), *size])
                scores.append(float(sureness[cell]))
        return [boxes[index] for index in cv2.dnn.NMSBoxes(boxes, scores, 0.45, 0.3)]

    return detect


def time_peers(path: Path, yunet_path: str | None) -> None:
    jpegs, faces = pickle.loads(path.read_bytes())
    peers = {
        "BlazeFace short": with_norfair(blazeface(False)),
        "BlazeFace full": with_norfair(blazeface(True)),
        "Face Mesh": face_mesh(max(faces, 1)),
        **({"YuNet-s": with_norfair(yunet(yunet_path))} if yunet_path else {}),
    }
    results = {}
    for name, track in peers.items():
        found, started = [], 0.0
        # YuNet does the same work on every frame, and a great deal of it on large ones.
        for index, jpeg in enumerate(jpegs[:30] if name == "YuNet-s" else jpegs):
            started = time.process_time() if index == 1 else started
            found.append(len(track(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR))))
        results[name] = 1000 * (time.process_time() - started) / (len(found) - 1), np.mean(found)
    print(json.dumps(results))


def track_video(path: Path) -> None:
    video, track = cv2.VideoCapture(str(path)), face_mesh(1)
    while (read := video.read())[0]:
        print(json.dumps(track(read[1])))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    if (source := Path(sys.argv[1])).suffix == ".pickle":
        time_peers(source, sys.argv[2] if len(sys.argv) > 2 else None)
    else:
        track_video(source)

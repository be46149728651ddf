"""A host application that stays responsive: a worker thread segments, reports progress and can be cancelled.

python examples/host.py scan.vol
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import octsdk


class Host:
    def __init__(self):
        self.segmenter = octsdk.Segmenter(engine="fp16")
        self.worker = ThreadPoolExecutor(1)
        self.cancelled = threading.Event()
        self.share_done = 0.0

    def start(self, path):
        self.cancelled.clear()
        return self.worker.submit(lambda: self.segmenter.segment(octsdk.read(path), self.on_progress))

    def on_progress(self, done, total):
        """Runs in the worker thread, so it only leaves a value for the interface to pick up."""
        self.share_done = done / total
        return not self.cancelled.is_set()

    def close(self):
        self.worker.shutdown()
        self.segmenter.close()


def main(path):
    host = Host()
    job = host.start(path)
    try:
        # This loop stands for the host's event loop, and Ctrl+C for its Cancel button.
        while not wait([job], timeout=0.1).done:
            print(f"{host.share_done:.0%}", flush=True)
        result = job.result()
        print(f"{result.engine}: quality {result.quality.verdict}")
        if result.measurements:
            print(f"Mean retinal thickness: {result.measurements.scan_mean['retina']} {result.measurements.unit}")
    except KeyboardInterrupt:
        host.cancelled.set()
        print("Cancelled")
    except octsdk.OctError as error:
        sys.exit(str(error))
    finally:
        host.close()


if __name__ == "__main__":
    main(sys.argv[1])

# A throwaway Gitea for the Tiltfile, which fills in the image. Its data goes with its pod.
apiVersion: v1
kind: Service
metadata: {name: gitea, namespace: codeindex}
spec:
  selector: {app: gitea}
  ports: [{name: http, port: 3000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gitea, namespace: codeindex}
spec:
  selector:
    matchLabels: {app: gitea}
  template:
    metadata:
      labels: {app: gitea}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      volumes: [{name: home, emptyDir: {}}]
      containers:
        - name: gitea
          image: GITEA_IMAGE
          command: [/bin/sh, -ec, 'printf %s "$SETTINGS" >/home/git/app.ini && exec gitea --config /home/git/app.ini web']
          env:
            - {name: HOME, value: /home/git}
            - {name: GITEA_WORK_DIR, value: /home/git}
            - name: SETTINGS
              value: |
                [server]
                ROOT_URL = http://gitea.codeindex.svc:3000/
                DISABLE_SSH = true
                [database]
                DB_TYPE = sqlite3
                [repository]
                SCRIPT_TYPE = sh
                [security]
                INSTALL_LOCK = true
                [webhook]
                ALLOWED_HOST_LIST = private
                [cron.update_checker]
                ENABLED = false
          volumeMounts: [{name: home, mountPath: /home/git}]
          ports: [{containerPort: 3000}]
          readinessProbe:
            httpGet: {path: /api/healthz, port: 3000}
            periodSeconds: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}

# `tilt up` runs the operator, a seeded Gitea and a sample CodeIndex, and rebuilds the image when the code changes.
# It needs a local cluster such as kind's. `make test-tilt` runs it on the test bed.
version_settings(check_updates=False)

if os.getenv('TESTBED_INSIDE'):
    # No Docker here, and nothing can be pulled.
    allow_k8s_contexts('testbed')
    for image, watched in [('codeindex', [os.getenv('CODEINDEX_BIN'), 'image']), ('gitea', [])]:
        custom_build(
            'local.test/' + image,
            'dev/test-bed-image.sh %s "$EXPECTED_REF"' % image,
            deps=watched,
            skips_local_docker=True,
            disable_push=True,
            match_in_env_vars=True,
        )
    gitea_image = 'local.test/gitea'
else:
    # The operator hands its image on to the index's pods in an environment variable.
    docker_build(
        'local.test/codeindex',
        '.',
        ignore=['charts', 'deploy', 'dev', 'docs', 'examples', 'e2e/tests', '.run', 'README.md', 'Tiltfile'],
        match_in_env_vars=True,
    )
    gitea_image = 'docker.gitea.com/gitea:1.25.5-rootless'

k8s_yaml('deploy/namespace.yaml')
k8s_yaml(helm('charts/codeindex', name='codeindex', namespace='codeindex', set=['image.repository=local.test/codeindex']))
k8s_yaml(blob(str(read_file('dev/gitea.yaml')).replace('GITEA_IMAGE', gitea_image)))
k8s_yaml('dev/sample.yaml')

k8s_resource('gitea', port_forwards=3000)
local_resource('seed', 'dev/seed.sh', deps=['dev/seed.sh'], resource_deps=['gitea'])
k8s_resource(
    new_name='sample',
    objects=['sample:codeindex', 'sample-agent:secret'],
    extra_pod_selectors=[{'codeindex.dev/index': 'sample', 'app.kubernetes.io/component': 'search'}],
    discovery_strategy='selectors-only',
    pod_readiness='wait',
    port_forwards=8080,
    resource_deps=['codeindex-operator', 'seed'],
)
local_resource('searchable', 'dev/search.sh', resource_deps=['sample'])

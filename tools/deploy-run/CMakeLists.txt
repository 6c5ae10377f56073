deploy_program(deploy-run SOURCES Main.cpp LINK deploy-run-commands)
add_dependencies(programs deploy-run)
